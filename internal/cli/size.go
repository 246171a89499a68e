package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
)

// quantity is a flag such as 500m or 2Gi, with bounds. It is zero until it is set.
type quantity struct {
	resource.Quantity
	least, most, example string
}

func (q *quantity) Type() string { return "quantity" }

func (q *quantity) Set(text string) error {
	value, err := resource.ParseQuantity(text)
	if err != nil {
		return fmt.Errorf("write it as Kubernetes does, such as %s", q.example)
	}
	if value.Cmp(resource.MustParse(q.least)) < 0 || value.Cmp(resource.MustParse(q.most)) > 0 {
		return fmt.Errorf("a node has from %s to %s; try %s", q.least, q.most, q.example)
	}
	q.Quantity = value
	return nil
}

// sizeFlags gives a command --cpu and --memory. The least of each is what a node's own processes need.
func sizeFlags(cmd *cobra.Command, whose, otherwise string) (cpu, memory *quantity) {
	cpu = &quantity{least: "100m", most: "4096", example: "2 or 500m"}
	memory = &quantity{least: "64Mi", most: "64Ti", example: "2Gi or 512Mi"}
	cmd.Flags().Var(cpu, "cpu", fmt.Sprintf("%s CPU, such as %s (default: %s)", whose, cpu.example, otherwise))
	cmd.Flags().Var(memory, "memory", fmt.Sprintf("%s memory, such as %s (default: %s)", whose, memory.example, otherwise))
	return cpu, memory
}
