package flowcontrol

import (
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func priorityLevels() kind.Kind {
	return &kind.Of[*flowcontrolv1.PriorityLevelConfiguration]{
		Version:       flowcontrolv1.SchemeGroupVersion,
		Resource:      "prioritylevelconfigurations",
		ClusterScoped: true,
		Default:       defaultLevel,
		Generation:    kind.Spec[*flowcontrolv1.PriorityLevelConfiguration],
		Validate:      validateLevel,
		Columns: []table.Column{
			table.Name, table.Text("Type"), table.Text("NominalConcurrencyShares"), table.Text("Queues"), table.Text("HandSize"),
			table.Text("QueueLengthLimit"), table.Age,
		},
		Row: levelRow,
		Status: &kind.Status[*flowcontrolv1.PriorityLevelConfiguration]{
			Prepare:  kind.KeepMetadata[*flowcontrolv1.PriorityLevelConfiguration],
			Validate: validateLevelStatus,
		},
	}
}

func defaultLevel(l *flowcontrolv1.PriorityLevelConfiguration) {
	if exempt := l.Spec.Exempt; exempt != nil {
		kind.FillPointer(&exempt.NominalConcurrencyShares, 0)
		kind.FillPointer(&exempt.LendablePercent, 0)
	}
	limited := l.Spec.Limited
	if limited == nil {
		return
	}
	kind.FillPointer(&limited.NominalConcurrencyShares, 30)
	kind.FillPointer(&limited.LendablePercent, 0)
	if q := limited.LimitResponse.Queuing; q != nil {
		kind.Fill(&q.HandSize, 8)
		kind.Fill(&q.Queues, 64)
		kind.Fill(&q.QueueLengthLimit, 50)
	}
}

func levelRow(l *flowcontrolv1.PriorityLevelConfiguration) []any {
	var shares, queues, hand, length any = table.None, table.None, table.None, table.None
	if limited := l.Spec.Limited; limited != nil {
		shares = *limited.NominalConcurrencyShares
		if q := limited.LimitResponse.Queuing; q != nil {
			queues, hand, length = q.Queues, q.HandSize, q.QueueLengthLimit
		}
	}
	return []any{l.Name, l.Spec.Type, shares, queues, hand, length, l.CreationTimestamp}
}
