apiVersion: pipecd.dev/v1beta1
kind: Piped
spec:
  syncInterval: 2s
  repositories:
    # The Git repository that this file is in.
    - {repoId: example, remote: ., branch: main}
  plugins:
    - name: kubernetes
      deployTargets:
        # With no kubeConfigPath or context, this is the cluster that kubectl would use.
        - name: my-cluster
