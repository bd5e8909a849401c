apiVersion: pipecd.dev/v1beta1
kind: Piped
spec:
  syncInterval: 500ms
  repositories:
    - {repoId: demo, remote: repository, branch: main}
  plugins:
    - name: host
      url: builtin://host
      deployTargets:
        - {name: local, config: {root: www}}
