// Package nodeconfig looks after the ConfigMaps that hold node settings. It makes
// OpenShift's, and warns of settings that no node will ever read.
package nodeconfig

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/controller"
)

// firstNodeConfig changes nothing, and shows the form of an argument.
const firstNodeConfig = `apiVersion: v1
kind: NodeConfig
kubeletArguments:
  image-gc-high-threshold:
  - "85"
  image-gc-low-threshold:
  - "80"
  max-pods:
  - "110"
`

type nodeConfig struct {
	env        controller.Env
	configMaps listers.ConfigMapLister
	nodes      listers.NodeLister
	events     record.EventRecorder
}

// New makes the controller. With openShift, it makes each node group's ConfigMap whenever that is missing.
func New(env controller.Env, openShift bool) controller.Controller {
	core := env.Informers.Core().V1()
	c := &nodeConfig{env: env, configMaps: core.ConfigMaps().Lister(), nodes: core.Nodes().Lister(), events: env.Recorder("node-config-controller")}
	keys := []controller.Key{{Namespace: settings.Namespace, Name: settings.Name}}
	if openShift {
		for _, name := range settings.OpenShiftConfigMaps() {
			keys = append(keys, controller.Key{Namespace: settings.OpenShiftNamespace, Name: name})
		}
	}
	loop := controller.NewLoop("node-config", 1, c.sync)
	loop.Await(core.Nodes().Informer())
	controller.Watch(loop, core.ConfigMaps().Informer(), func(old, cur *v1.ConfigMap) {
		if cur == nil {
			cur = old
		}
		if key := controller.KeyOf(cur); slices.Contains(keys, key) {
			loop.Add(key)
		}
	})
	for _, key := range keys {
		loop.Add(key)
	}
	return loop
}

func (c *nodeConfig) sync(ctx context.Context, key controller.Key) (never time.Time, _ error) {
	configMap, err := c.configMaps.ConfigMaps(key.Namespace).Get(key.Name)
	switch {
	case apierrors.IsNotFound(err) && key.Namespace == settings.OpenShiftNamespace:
		return never, c.create(ctx, key)
	case err != nil:
		return never, controller.IgnoreNotFound(err)
	}
	return never, c.warnOfUnreadKeys(configMap)
}

func (c *nodeConfig) create(ctx context.Context, key controller.Key) error {
	core := c.env.Client.CoreV1()
	_, err := core.Namespaces().Create(ctx, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: key.Namespace}}, metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		_, err = core.ConfigMaps(key.Namespace).Create(ctx, &v1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: key.Name},
			Data:       map[string]string{settings.OpenShiftKey: firstNodeConfig},
		}, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (c *nodeConfig) warnOfUnreadKeys(configMap *v1.ConfigMap) error {
	read := map[string]bool{settings.GroupOf(settings.OpenShiftKey): true}
	advice := "nodes read only " + settings.OpenShiftKey
	if configMap.Namespace == settings.Namespace {
		nodes, err := c.nodes.List(labels.Everything())
		if err != nil {
			return err
		}
		clear(read)
		for _, node := range nodes {
			for _, group := range settings.Groups(node) {
				read[group] = true
			}
		}
		advice = "a key is all, control-plane, worker, a node's name, or the value of its label " + settings.GroupLabel
	}
	for _, key := range settings.Keys(configMap) {
		if !read[settings.GroupOf(key)] {
			c.events.Eventf(configMap, v1.EventTypeWarning, settings.Ignored, "The key %s applies to no node: %s", key, advice)
		}
	}
	return nil
}
