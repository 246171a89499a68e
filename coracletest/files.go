package coracletest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"

	"github.com/coracle/coracle/internal/plaintext"
	"github.com/coracle/coracle/internal/textfile"
)

// The kinds that are read from files.
const (
	definitionKind = "CustomResourceDefinition"
	mutatingKind   = "MutatingWebhookConfiguration"
	validatingKind = "ValidatingWebhookConfiguration"
)

func resourceOf(kind string) schema.GroupVersionResource {
	group := "admissionregistration.k8s.io"
	if kind == definitionKind {
		group = "apiextensions.k8s.io"
	}
	return schema.GroupVersionResource{Group: group, Version: "v1", Resource: strings.ToLower(kind) + "s"}
}

// object is one from a file.
type object struct {
	unstructured.Unstructured
	// place is FILE:LINE.
	place string
}

// readObjects returns the objects of some kinds in files and folders. Such folders
// usually hold a kustomization or a Service too, so others only earn a line in the log.
func readObjects(t testing.TB, paths []string, kinds ...string) (wanted []object, err error) {
	t.Helper()
	for _, path := range paths {
		files, err := filesAt(path)
		if err != nil {
			return nil, err
		}
		before := len(wanted)
		var others []string
		for _, file := range files {
			objects, err := readFile(file)
			if err != nil {
				return nil, err
			}
			for _, o := range objects {
				if !slices.Contains(kinds, o.GetKind()) {
					others = append(others, fmt.Sprintf("%s (%s)", filepath.Base(o.place), cmp.Or(o.GetKind(), "no kind")))
				} else if served := resourceOf(o.GetKind()).GroupVersion().String(); o.GetAPIVersion() != served {
					return nil, fmt.Errorf("%s: the apiVersion of a %s is %s, not %q", o.place, o.GetKind(), served, o.GetAPIVersion())
				} else {
					wanted = append(wanted, o)
				}
			}
		}
		if len(wanted) == before {
			return nil, fmt.Errorf("%s holds no %s; it holds %s, and folders in it are not searched", path, strings.Join(kinds, " or "), cmp.Or(plaintext.Some(others), "no objects"))
		} else if len(others) > 0 {
			t.Logf("coracletest: not installed from %s: %s", path, plaintext.Some(others))
		}
	}
	return wanted, nil
}

func filesAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil {
		dir, _ := os.Getwd() // only for the message
		return nil, fmt.Errorf("%w (the test runs in %s)", err, dir)
	} else if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		name := strings.TrimSuffix(strings.ToLower(entry.Name()), ".gz")
		// Hidden files are editors' locks and macOS's resource forks.
		if !entry.IsDir() && !strings.HasPrefix(name, ".") && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

func readFile(path string) (objects []object, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	documents, err := textfile.Documents(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, document := range documents {
		var value any
		data, err := textfile.JSON(document.Content[0])
		if err == nil {
			err = json.Unmarshal(data, &value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		objects = append(objects, unlist(value, fmt.Sprintf("%s:%d", path, document.Content[0].Line))...)
	}
	return objects, nil
}

// unlist opens a List, such as `kubectl get -o yaml` writes. What is not a mapping has no kind.
func unlist(value any, place string) (objects []object) {
	o := object{place: place}
	o.Object, _ = value.(map[string]any)
	if !o.IsList() || !strings.HasSuffix(o.GetKind(), "List") {
		return []object{o}
	}
	for _, item := range o.Object["items"].([]any) {
		objects = append(objects, unlist(item, place)...)
	}
	return objects
}

// create refuses a field that the kind does not have, as kubectl does.
func (c *Cluster) create(ctx context.Context, o object) error {
	client, err := dynamic.NewForConfig(c.plane.Config)
	if err != nil {
		return err
	}
	// One that was saved from a cluster has these.
	o.SetResourceVersion("")
	o.SetManagedFields(nil)
	_, err = client.Resource(resourceOf(o.GetKind())).Create(ctx, &o.Unstructured, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return fmt.Errorf("%s: %w", o.place, err)
	}
	return nil
}
