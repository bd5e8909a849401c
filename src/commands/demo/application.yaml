apiVersion: pipecd.dev/v1beta1
kind: Application
spec:
  name: hello
  deployTargets: [local]
  plugins:
    host:
      input:
        healthCheck: {command: "! grep Error index.html", timeout: 3s}
  planner:
    alwaysUsePipeline: true
  trigger:
    onOutOfSync: {disabled: false, minWindow: 0s}
  pipeline:
    stages:
      - name: SCRIPT_RUN
        desc: migrate the database
        with:
          run: echo "$SR_TRIGGERED_COMMIT_HASH" >> "$DEMO_DIR/migrations"
      - name: HOST_STAGE
        desc: copy the files
      - name: SCRIPT_RUN
        desc: warm the cache
        with:
          # The demo makes the file `slow` when it wants to catch this stage running.
          run: |
            touch "$DEMO_DIR/warming"
            while [ -e "$DEMO_DIR/slow" ]; do sleep 0.1; done
            sleep 0.5
      - name: HOST_ACTIVATE
        desc: go live, check health
