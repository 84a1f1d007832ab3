---
apiVersion: v1
kind: Secret
metadata:
  name: shop-password
stringData:
  # Would break out of SQL, a shell, YAML or Jinja, if it were not kept as text.
  password: "['{{ 7 * 7 }}'] \"; -- \\ %s $(id) #"
---
apiVersion: apps.example.com/v1
kind: MysqlCluster
metadata:
  name: shop
spec:
  version: 8.4.2
  secretName: shop-password
  storage: 400Mi
