apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  # With no variant here, a canary's pods get their share of the traffic.
  selector: {app: hello}
  ports:
    - port: 80
