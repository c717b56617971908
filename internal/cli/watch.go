package cli

import "github.com/spokelet/spokelet/internal/platform/await"

// progress shows the steps of a wait that concerns subject.
func (p *printer) progress(subject string) await.Progress {
	return func(step string) { p.notef("%s: waiting: %s", subject, step) }
}
