# Only `helm uninstall` makes this, so it tells that from garbage collection.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-farewell
  annotations:
    helm.sh/hook: post-delete
    rolecall/keep: "true"
