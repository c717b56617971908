# Debian's build cannot discover pods, so the test writes the addresses behind the charts' Services.
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: ["${CHARTS}/agent/monitoring/alerts.yaml", "${CHARTS}/hub/monitoring/alerts.yaml"]
scrape_configs:
  - job_name: spokelet
    file_sd_configs: [{files: [spokelet.json]}]
  - job_name: spokelet-hub
    file_sd_configs: [{files: [spokelet-hub.json]}]
