apiVersion: pipecd.dev/v1beta1
kind: Application
spec:
  name: hello
  plugins:
    kubernetes:
      input:
        namespace: penstock-hello
        autoCreateNamespace: true
      quickSync:
        prune: true
  pipeline:
    stages:
      - name: K8S_CANARY_ROLLOUT
        with: {replicas: 25%}
      - name: WAIT_APPROVAL
      - name: K8S_PRIMARY_ROLLOUT
        with: {prune: true}
      - name: K8S_CANARY_CLEAN
