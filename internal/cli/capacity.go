package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/manifest"
	"github.com/coracle/coracle/internal/plaintext"
	"github.com/coracle/coracle/internal/rehearse"
	"github.com/coracle/coracle/internal/textfile"
)

func newCapacity(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "capacity -f FILE",
		Short: "Count how many more copies of a pod fit",
		Long: `Count how many more copies of a pod or a workload's template fit, on which nodes, and what runs
out first, quotas and limit ranges included. It changes nothing, and works on any Kubernetes
cluster. Each workload of the file is counted on its own.`,
		Example: `  coracle capacity -f pod.yaml
  coracle capacity -f app.yaml --without coracle-worker
  kubectl get deployment web -o yaml | coracle capacity -f -`,
		Args: cobra.NoArgs,
	}
	cluster, output := a.targetFlags(cmd), outputFlag(cmd)
	file := cmd.Flags().StringP("filename", "f", "", "a YAML or JSON `file`, or - for standard input")
	namespace := cmd.Flags().StringP("namespace", "n", "", "where the copies would go (default: the file's namespace, or the context's)")
	without := cmd.Flags().StringSlice("without", nil, "count with this `node` gone, after its pods have moved")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		workloads, err := a.readWorkloads(*file)
		if err != nil {
			return err
		}
		c, contextNamespace, err := cluster.connect(cmd.Context())
		if err != nil {
			return err
		}
		v := c.View(cmd.Context())
		for i, workload := range workloads {
			headroom, err := rehearse.Capacity(v, workload, cmp.Or(*namespace, workload.Pod.Namespace, contextNamespace), unique(*without))
			if err != nil {
				return err
			}
			if err := output.print(a.Out, headroom, func(w io.Writer) {
				if i > 0 {
					fmt.Fprintln(w)
				}
				headroom.Print(w)
			}); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func (a *app) readWorkloads(file string) ([]manifest.Workload, error) {
	var text []byte
	var err error
	switch file {
	case "":
		return nil, errors.New("name a manifest with -f FILE, or -f - for standard input")
	case "-":
		file = "standard input"
		text, err = textfile.ReadFrom(a.In)
	default:
		text, err = textfile.Read(file)
	}
	if err != nil {
		return nil, err
	}
	workloads, err := manifest.Workloads(text)
	if err != nil {
		return nil, errors.New(plaintext.Line(file + ": " + err.Error()))
	}
	return workloads, nil
}
