package registration

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	joined = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "spokelet_registration_joined", Help: "1 while the hub accepts the cluster and takes its heartbeat.",
	})
	certificateExpiry = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "spokelet_registration_certificate_expiry_timestamp_seconds",
		Help: "When the client certificate expires; 0 without one.",
	})
	certificates = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "spokelet_registration_certificates_total", Help: "Certificates obtained, by purpose: join or renew.",
	}, []string{"purpose"})
	lastContact = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "spokelet_registration_last_heartbeat_timestamp_seconds", Help: "When the hub last took a heartbeat.",
	})
)

func gauge(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
