---
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/component: crd  # `make undeploy` spares what has this label
resources:
  - bases/apps.example.com_webapps.yaml
  - bases/apps.example.com_mysqlclusters.yaml
  - bases/apps.example.com_monitorstacks.yaml
