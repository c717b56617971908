package proxy

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	tunnelUp = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "spokelet_proxy_tunnel_up", Help: "1 while the tunnel to the hub is open.",
	})
	tunnelsOpened = promauto.NewCounter(prometheus.CounterOpts{
		Name: "spokelet_proxy_tunnel_connects_total", Help: "Times that the tunnel was opened.",
	})
	openStreams = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "spokelet_proxy_streams", Help: "Requests that are being served.",
	})
	requests = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "spokelet_proxy_requests_total", Help: "Requests, by route and status code.",
	}, []string{"route", "code"})
)
