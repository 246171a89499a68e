package coracletest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	typed "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/coracle/coracle/internal/cluster/inprocess"
)

// installDefinitions returns once any client that asks the cluster what it serves will hear of them.
func (c *Cluster) installDefinitions(ctx context.Context, definitions []object) error {
	if len(definitions) == 0 {
		return nil
	}
	for _, o := range definitions {
		if err := c.redirectConversion(o); err != nil {
			return fmt.Errorf("%s: %w", o.place, err)
		}
		if err := c.create(ctx, o); err != nil {
			return err
		}
	}
	client, err := typed.NewForConfig(c.plane.Config)
	if err != nil {
		return err
	}
	var established []*apiextensionsv1.CustomResourceDefinition
	for _, o := range definitions {
		definition, err := establish(ctx, client.CustomResourceDefinitions(), o.GetName())
		if err != nil {
			return fmt.Errorf("%s: %w", o.place, err)
		}
		established = append(established, definition)
	}
	return inprocess.Await(ctx, "discovery", func() error { return c.undiscovered(established) })
}

func (c *Cluster) redirectConversion(o object) error {
	if strategy, _, _ := unstructured.NestedString(o.Object, "spec", "conversion", "strategy"); strategy != string(apiextensionsv1.WebhookConverter) {
		return nil
	}
	return c.redirect(o.Object, "spec", "conversion", "webhook", "clientConfig")
}

// establish waits for the Established condition, and backdates it. For the first
// 5 s after it the library delays each creation by 2 s, so that other servers
// can catch up, and there are none.
func establish(ctx context.Context, client typed.CustomResourceDefinitionInterface, name string) (definition *apiextensionsv1.CustomResourceDefinition, err error) {
	var refusal error
	err = inprocess.Await(ctx, name, func() (err error) {
		if definition, err = client.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if apihelpers.IsCRDConditionFalse(definition, apiextensionsv1.NamesAccepted) {
			refusal = fmt.Errorf("%s is not served: %s", name, apihelpers.FindCRDCondition(definition, apiextensionsv1.NamesAccepted).Message)
			return nil
		} else if !apihelpers.IsCRDConditionTrue(definition, apiextensionsv1.Established) {
			return errors.New("it is not established")
		}
		apihelpers.FindCRDCondition(definition, apiextensionsv1.Established).LastTransitionTime = metav1.NewTime(time.Now().Add(-10 * time.Second))
		_, err = client.UpdateStatus(ctx, definition, metav1.UpdateOptions{})
		return err
	})
	return definition, errors.Join(err, refusal)
}

// undiscovered asks both ways, since clients differ: for everything at once, and for one group.
func (c *Cluster) undiscovered(definitions []*apiextensionsv1.CustomResourceDefinition) error {
	client := c.plane.Client.Discovery()
	_, all, _, err := client.(discovery.AggregatedDiscoveryInterface).GroupsAndMaybeResources()
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		lists := func(list *metav1.APIResourceList) bool {
			return list != nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == definition.Spec.Names.Plural })
		}
		for _, version := range definition.Spec.Versions {
			if !version.Served {
				continue
			}
			groupVersion := schema.GroupVersion{Group: definition.Spec.Group, Version: version.Name}
			if one, err := client.ServerResourcesForGroupVersion(groupVersion.String()); err != nil || !lists(one) || !lists(all[groupVersion]) {
				return errors.Join(fmt.Errorf("it lacks %s at %s", definition.Name, version.Name), err)
			}
		}
	}
	return nil
}
