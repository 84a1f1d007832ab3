---
apiVersion: v2
name: static-site
version: 1.0.0
