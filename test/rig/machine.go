package rig

import (
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/coracle/coracle/internal/cluster/machine"
	"github.com/coracle/coracle/internal/testenv"
)

// Ability is something that an ordinary user may lack. Its value is the check of `coracle doctor` that tells.
type Ability string

// Each is needed beside containers, which need that no check has failed.
const (
	Limits     Ability = "cgroups"
	OtherUsers Ability = "subordinate-ids"
)

// Doctor returns what `coracle doctor` finds for whoever runs the cluster's commands.
func (c *Cluster) Doctor() (machine.Findings, error) {
	out, err := c.Try("coracle", "doctor", "-o", "json")
	var report struct{ Findings machine.Findings }
	if decodeErr := json.Unmarshal([]byte(out), &report); decodeErr != nil {
		return nil, errors.Join(err, decodeErr)
	}
	return report.Findings, nil
}

var examine = sync.OnceValues(func() (machine.Findings, error) {
	program, _ := buildProgram()
	return (&Cluster{Name: "none", Program: program}).Doctor()
})

// Need skips a test whose user lacks one of the abilities on this machine.
func Need(t testing.TB, abilities ...Ability) {
	t.Helper()
	Program(t)
	for _, finding := range must(t, examine) {
		if finding.Status == machine.Failed || finding.Status != machine.OK && slices.Contains(abilities, Ability(finding.Check)) {
			testenv.Lacks(t, "what `coracle doctor` misses: "+finding.Detail)
		}
	}
}
