"""Documentation of the options in module_utils/connection.py."""


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  kubeconfig: {type: path, description: The kubeconfig file to use.}
  context: {type: str, description: The context within the kubeconfig.}
  host: {type: str, description: The API server's URL.}
  api_key: {type: str, description: A bearer token.}
  username: {type: str, description: The user for basic authentication.}
  password: {type: str, description: The password for basic authentication.}
  validate_certs: {type: bool, aliases: [verify_ssl], description: Check the server's certificate.}
  ca_cert: {type: path, aliases: [ssl_ca_cert], description: The authority that signed it.}
  client_cert: {type: path, aliases: [cert_file], description: A client certificate.}
  client_key: {type: path, aliases: [key_file], description: That certificate's key.}
  proxy: {type: str, description: The URL of an HTTP proxy.}
  persist_config: {type: bool, description: Write refreshed tokens back to the kubeconfig.}
notes:
  - Under an operator, leave the connection options out.
  - Each connection option falls back on C(K8S_AUTH_) and its name or alias in capitals.
"""
