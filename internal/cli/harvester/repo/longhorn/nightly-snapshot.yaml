apiVersion: longhorn.io/v1beta2
kind: RecurringJob
metadata:
  name: nightly-snapshot
spec:
  task: snapshot
  cron: 0 2 * * *
  groups: [default]
  retain: 7
  concurrency: 1
