"""A Helm chart and an OLM bundle, both made from what config/default deploys."""
