package readiness

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestLogAndReadinessAgree(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	board := NewBoard(zap.New(core))
	readiness := func() string {
		answer := httptest.NewRecorder()
		board.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/readyz", nil))
		return fmt.Sprint(answer.Code, " ", answer.Body)
	}

	work, hub := board.Part("work"), board.Part("hub")
	assert.Equal(t, "503 hub: starting\nwork: starting\n", readiness())
	hub(errors.New("refused"))
	hub(errors.New("refused"))
	work(fmt.Errorf("east: %w", Waiting("not accepted")))
	assert.Equal(t, "503 hub: refused\nwork: east: not accepted\n", readiness())
	hub(nil)
	assert.Equal(t, "503 work: east: not accepted\n", readiness())
	work(nil)
	work(nil)
	assert.Equal(t, "200 ok\n", readiness())

	var lines []string
	for _, entry := range logs.All() {
		lines = append(lines, fmt.Sprint(entry.Level, " ", entry.ContextMap()["part"], " ", entry.Message))
	}
	assert.Equal(t, []string{"warn hub refused", "info work east: not accepted", "info hub ready", "info work ready"},
		lines)
}

func TestIncludedAndChosenParts(t *testing.T) {
	board, term := NewBoard(zap.NewNop()), NewBoard(zap.NewNop())
	board.Part("leader")(nil)
	term.Part("hub")(errors.New("refused"))
	ask := func(query string) string {
		answer := httptest.NewRecorder()
		board.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/readyz"+query, nil))
		return answer.Body.String()
	}
	exclude := board.Include(term)
	assert.Equal(t, "hub: refused\n", ask(""))
	assert.Equal(t, "hub: refused\n", ask("?only=leader,hub"))
	assert.Equal(t, "ok\n", ask("?only=leader,inventory"))
	exclude()
	assert.Equal(t, "ok\n", ask(""))
}
