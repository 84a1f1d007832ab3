apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  title: {{ .Values.pageTitle | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      site: {{ .Release.Name }}
  template:
    metadata:
      labels:
        site: {{ .Release.Name }}
    spec:
      containers:
        - name: web
          image: nginx
