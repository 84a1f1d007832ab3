---
apiVersion: v1
kind: Service
metadata:
  name: metrics
  labels:
    control-plane: controller-manager
spec:
  selector:
    app.kubernetes.io/name: rolecall
    control-plane: controller-manager
  ports:
    - name: https
      port: 8443
      targetPort: https
