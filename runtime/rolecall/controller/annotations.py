"""The annotations with which a resource steers when it runs."""

from rolecall.core.durations import parse_duration
from rolecall.core.kinds import Json, annotation

PAUSED = "rolecall/paused"
PERIOD = "ansible.sdk.operatorframework.io/reconcile-period"


def is_paused(resource: Json) -> bool:
    return (annotation(resource, PAUSED) or "").lower() == "true"


def period_of(resource: Json, default: float) -> float:
    """Raises ValueError with a message for the resource's author."""
    text = annotation(resource, PERIOD)
    try:
        return default if text is None else parse_duration(text)
    except ValueError as error:
        raise ValueError(f"the annotation {PERIOD}: {error}") from None
