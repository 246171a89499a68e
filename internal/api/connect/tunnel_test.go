package connect

import (
	"context"
	"strings"
	"testing"
)

func TestASimulatedPodIsNeverDialled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // so that nothing is sent even if the refusal is missing
	if _, err := new(Network).dial(ctx, "tcp", "240.1.2.3:80"); err == nil || !strings.Contains(err.Error(), "simulated pod") {
		t.Errorf("got %v", err)
	}
}
