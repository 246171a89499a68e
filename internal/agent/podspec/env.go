package podspec

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
)

// Sources reads the ConfigMaps and Secrets of a pod's namespace.
type Sources interface {
	ConfigMap(ctx context.Context, name string) (*v1.ConfigMap, error)
	Secret(ctx context.Context, name string) (*v1.Secret, error)
}

// Env is a container's environment, in the order of definition.
type Env struct {
	names  []string
	values map[string]string
}

func newEnv() *Env { return &Env{values: map[string]string{}} }

func (e *Env) set(name, value string) {
	if _, ok := e.values[name]; !ok {
		e.names = append(e.names, name)
	}
	e.values[name] = value
}

// Environment resolves a container's variables. Its own take precedence over
// envFrom's, and those over the variables for the given Services.
func Environment(ctx context.Context, fields Fields, c *v1.Container, sources Sources, services []*v1.Service) (*Env, error) {
	env := newEnv()
	env.addServices(services)
	for _, from := range c.EnvFrom {
		data, err := allKeys(ctx, sources, from)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			env.set(from.Prefix+key, data[key])
		}
	}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			env.set(variable.Name, env.Expand(variable.Value))
			continue
		}
		value, found, err := valueFrom(ctx, fields, c, sources, variable.ValueFrom)
		if err != nil {
			return nil, err
		}
		if found {
			env.set(variable.Name, value)
		}
	}
	return env, nil
}

// Literal holds only the values that the spec states, which is all that a probe's command may refer to.
func Literal(c *v1.Container) *Env {
	env := newEnv()
	for _, variable := range c.Env {
		env.set(variable.Name, variable.Value)
	}
	return env
}

// allKeys is empty for an optional source that does not exist.
func allKeys(ctx context.Context, sources Sources, from v1.EnvFromSource) (data map[string]string, err error) {
	var optional *bool
	switch {
	case from.ConfigMapRef != nil:
		var configMap *v1.ConfigMap
		optional = from.ConfigMapRef.Optional
		if configMap, err = sources.ConfigMap(ctx, from.ConfigMapRef.Name); err == nil {
			data = configMap.Data
		}
	case from.SecretRef != nil:
		var secret *v1.Secret
		optional = from.SecretRef.Optional
		if secret, err = sources.Secret(ctx, from.SecretRef.Name); err == nil {
			data = map[string]string{}
			for key, value := range secret.Data {
				data[key] = string(value)
			}
		}
	}
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil, nil
	}
	return data, err
}

func valueFrom(ctx context.Context, fields Fields, c *v1.Container, sources Sources, ref *v1.EnvVarSource) (value string, found bool, err error) {
	lookUp := func(from v1.EnvFromSource, kind, name, key string, optional *bool) (string, bool, error) {
		data, err := allKeys(ctx, sources, from)
		value, found := data[key]
		if err == nil && !found && !ptr.Deref(optional, false) {
			err = fmt.Errorf("couldn't find key %s in %s %s/%s", key, kind, fields.Pod.Namespace, name)
		}
		return value, found, err
	}
	switch {
	case ref.FieldRef != nil:
		value, err = fields.Field(ref.FieldRef.FieldPath)
	case ref.ResourceFieldRef != nil:
		value, err = fields.Resource(ref.ResourceFieldRef, c.Name)
	case ref.ConfigMapKeyRef != nil:
		key := ref.ConfigMapKeyRef
		from := v1.EnvFromSource{ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: key.LocalObjectReference, Optional: key.Optional}}
		return lookUp(from, "ConfigMap", key.Name, key.Key, key.Optional)
	case ref.SecretKeyRef != nil:
		key := ref.SecretKeyRef
		from := v1.EnvFromSource{SecretRef: &v1.SecretEnvSource{LocalObjectReference: key.LocalObjectReference, Optional: key.Optional}}
		return lookUp(from, "Secret", key.Name, key.Key, key.Optional)
	}
	return value, true, err
}

// Expand replaces each $(NAME) that is defined, and $$ by $.
func (e *Env) Expand(text string) string {
	expanded, _ := e.expand(text)
	return expanded
}

// ExpandAll expands each word of a command.
func (e *Env) ExpandAll(words []string) (expanded []string) {
	for _, word := range words {
		expanded = append(expanded, e.Expand(word))
	}
	return expanded
}

// ExpandPath expands a subPathExpr, in which every variable must have a value.
func (e *Env) ExpandPath(text string) (string, error) {
	expanded, missing := e.expand(text)
	if len(missing) > 0 {
		slices.Sort(missing)
		return "", fmt.Errorf("missing value for %s", strings.Join(slices.Compact(missing), ", "))
	}
	return expanded, nil
}

// expand also lists the variables that were undefined or empty.
func (e *Env) expand(text string) (expanded string, missing []string) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String(), missing
		}
		inner, opened := strings.CutPrefix(after, "(")
		name, rest, closed := "", "", false
		if opened {
			name, rest, closed = strings.Cut(inner, ")")
		}
		if !closed {
			out.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
			continue
		}
		value, defined := e.values[name]
		if value == "" {
			missing = append(missing, name)
		}
		if !defined {
			value = "$(" + name + ")"
		}
		out.WriteString(value)
		text = rest
	}
}
