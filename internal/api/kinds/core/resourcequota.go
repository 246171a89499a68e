package core

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func resourceQuotas() kind.Kind {
	return &kind.Of[*corev1.ResourceQuota]{
		Version:       corev1.SchemeGroupVersion,
		Resource:      "resourcequotas",
		ShortNames:    []string{"quota"},
		Default:       func(q *corev1.ResourceQuota) { podspec.RoundUp(q.Spec.Hard, q.Status.Hard, q.Status.Used) },
		ReturnDeleted: true,
		Columns:       []table.Column{table.Name, table.Text("Request"), table.Text("Limit"), table.Age},
		Row:           quotaRow,
		Status:        &kind.Status[*corev1.ResourceQuota]{},
	}
}

func quotaRow(q *corev1.ResourceQuota) []any {
	var requests, limits []string
	for _, name := range check.Sorted(q.Status.Hard) {
		used, hard := q.Status.Used[name], q.Status.Hard[name]
		cell := fmt.Sprintf("%s: %s/%s", name, &used, &hard)
		if strings.HasPrefix(string(name), "limits.") {
			limits = append(limits, cell)
		} else {
			requests = append(requests, cell)
		}
	}
	return []any{q.Name, strings.Join(requests, ", "), strings.Join(limits, ", "), q.CreationTimestamp}
}
