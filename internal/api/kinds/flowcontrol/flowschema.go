package flowcontrol

import (
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func flowSchemas() kind.Kind {
	return &kind.Of[*flowcontrolv1.FlowSchema]{
		Version:       flowcontrolv1.SchemeGroupVersion,
		Resource:      "flowschemas",
		ClusterScoped: true,
		Default:       func(s *flowcontrolv1.FlowSchema) { kind.Fill(&s.Spec.MatchingPrecedence, 1000) },
		Generation:    kind.Spec[*flowcontrolv1.FlowSchema],
		Validate:      validateSchema,
		Columns: []table.Column{
			table.Name, table.Text("PriorityLevel"), table.Text("MatchingPrecedence"), table.Text("DistinguisherMethod"), table.Age,
			table.Text("MissingPL"),
		},
		Row: schemaRow,
		Status: &kind.Status[*flowcontrolv1.FlowSchema]{
			Prepare:  kind.KeepMetadata[*flowcontrolv1.FlowSchema],
			Validate: validateSchemaStatus,
		},
	}
}

func schemaRow(s *flowcontrolv1.FlowSchema) []any {
	method, dangling := table.None, "?"
	if s.Spec.DistinguisherMethod != nil {
		method = string(s.Spec.DistinguisherMethod.Type)
	}
	for _, c := range s.Status.Conditions {
		if c.Type == flowcontrolv1.FlowSchemaConditionDangling {
			dangling = string(c.Status)
		}
	}
	return []any{s.Name, s.Spec.PriorityLevelConfiguration.Name, s.Spec.MatchingPrecedence, method, s.CreationTimestamp, dangling}
}
