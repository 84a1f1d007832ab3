"""The variables that a role is given."""

from __future__ import annotations

import re

from rolecall.config.watches import Watch
from rolecall.core.casing import snake_keys
from rolecall.core.kinds import Json
from rolecall.core.run import Run
from rolecall.core.unsafe import Unsafe, mark_unsafe

# What says where, as whom or with which program Ansible runs a task. Other names that start with
# `ansible_`, such as ansible_tower_url, are ordinary fields.
_HOW_TO_EXECUTE = re.compile(
    r"""ansible_(
        .*_interpreter | .*_(extra|common)_args | (.*_)?exe(cutable)? | .*_command
      | (become|connection|shell|ssh|scp|sftp|sshpass|paramiko|libssh|winrm|psrp|su|sudo|runas
        |remote|host|private_key|interpreter|module|async|persistent|network|httpapi|netconf
        |control_path|proxy_command|local|facts|config_file|pipelining|timeout|python)(_.*)?
      | (docker|podman|buildah|kubectl|oc|lxc|lxd|incus|chroot|jail|iocage|zone|nsenter|aws_ssm
        |gcloud|grpc|libvirt|vmware|func|terminal|win_async)_.*
      | (doas|pbrun|pfexec|dzdo|ksu|machinectl|pmrun|sesu|sudosu|run0|enable)_.*
      | (access_token|certificate_chain|root_certificates|known_hosts)_file
      | (buffer_read|lock_file)_timeout | platform_type | no_target_syslog | target_log_info
      | user | port | pass(word)? | playbook_python | admin_users | system_tmpdirs
      | common_remote_group | search_path | loop_var | index_var | delegated_vars
    ) | inventory_hostname(_short)?""",
    re.VERBOSE,
)


def variables_for(run: Run, watch: Watch, step_vars: Json, facts: Json) -> tuple[Json, list[str]]:
    """The variables, and the names that the spec was not allowed to set."""
    key = run.key
    spec = run.resource.get("spec")
    spec = spec if isinstance(spec, dict) else {}
    whole = re.sub(r"[.-]", "_", f"_{key.kind.group}_{key.kind.kind.lower()}")

    fields = snake_keys(spec) if watch.snake_case_parameters else spec
    withheld = [name for name in fields if _HOW_TO_EXECUTE.fullmatch(name)]
    given = {name: value for name, value in fields.items() if name not in withheld}
    given |= {whole: run.resource | {"spec": spec}, f"{whole}_spec": spec}
    if watch.mark_unsafe:
        given = {
            name if name.isidentifier() else Unsafe(name): mark_unsafe(value)
            for name, value in given.items()
        }

    given["ansible_operator_meta"] = mark_unsafe({"namespace": key.namespace, "name": key.name})
    given["rolecall"] = mark_unsafe(_why(run) | facts)
    return given | watch.vars | step_vars, withheld


def _why(run: Run) -> Json:
    why: Json = {"cause": run.cause.value}
    if run.schedule:
        why["schedule"] = run.schedule
    if behind := run.reason.behind:
        kind = {"apiVersion": behind.kind.api_version, "kind": behind.kind.kind}
        why["object"] = kind | {"namespace": behind.namespace, "name": behind.name}
    return why
