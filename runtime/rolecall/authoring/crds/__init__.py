"""CustomResourceDefinitions, made from the argument specs of roles."""
