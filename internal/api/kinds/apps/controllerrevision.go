package apps

import (
	"encoding/json"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func controllerRevisions() kind.Kind {
	return &kind.Of[*appsv1.ControllerRevision]{
		Version:  appsv1.SchemeGroupVersion,
		Resource: "controllerrevisions",
		Validate: func(at check.At, r *appsv1.ControllerRevision) {
			check.NonNegative(at.Child("revision"), &r.Revision)
			if r.Data.Raw == nil {
				at.Child("data").Required("data is mandatory")
			} else if err := json.Unmarshal(r.Data.Raw, &map[string]json.RawMessage{}); err != nil {
				at.Child("data").Required("data must be a valid JSON object")
			}
		},
		ValidateUpdate: func(at check.At, r, old *appsv1.ControllerRevision) { at.Child("data").Immutable(r.Data, old.Data) },
		Columns:        []table.Column{table.Name, table.Text("Controller"), table.Text("Revision"), table.Age},
		Row: func(r *appsv1.ControllerRevision) []any {
			controller := table.None
			if owner := metav1.GetControllerOf(r); owner != nil {
				controller = strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
			}
			return []any{r.Name, controller, r.Revision, r.CreationTimestamp}
		},
	}
}
