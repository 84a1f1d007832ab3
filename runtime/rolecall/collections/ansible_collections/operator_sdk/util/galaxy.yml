---
namespace: operator_sdk
name: util
# The release of the Operator SDK's collection whose options these modules take.
version: 0.5.0
description: rolecall's own k8s_status, requeue_after, k8s_event and osdk_metric
readme: README.md
authors: [rolecall]
license: [Apache-2.0]
