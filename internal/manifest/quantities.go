package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
)

// longExponent finds the likes of 1e-999999999, which the quantity library would take hours to work out.
var longExponent = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[eE][+-]?[0-9]{4,}`) })

// checkQuantities finds the line of a bad request or limit, which the decoder's error does not name.
func checkQuantities(node *yaml.Node) error {
	for _, list := range []*yaml.Node{child(node, "resources.requests"), child(node, "resources.limits")} {
		for i := 1; list != nil && list.Kind == yaml.MappingNode && i < len(list.Content); i += 2 {
			if value := list.Content[i]; value.ShortTag() != "!!null" && !isQuantity(value.Value) {
				return fmt.Errorf("line %d: %s is %.60q, which is not a quantity such as 500m or 1Gi", list.Content[i-1].Line, list.Content[i-1].Value, value.Value)
			}
		}
	}
	for _, inner := range node.Content {
		if err := checkQuantities(inner); err != nil {
			return err
		}
	}
	return nil
}

func isQuantity(text string) bool {
	if longExponent().MatchString(text) {
		return false
	}
	_, err := resource.ParseQuantity(strings.TrimSpace(text))
	return err == nil
}

// checkExponents keeps a long exponent out of the other fields that hold quantities. In a name or a
// commit's hash it does no harm, so a copy is decoded with each one spoilt, to see whether a quantity minds.
func checkExponents(text []byte, into any) error {
	if !longExponent().Match(text) {
		return nil
	}
	err := json.Unmarshal(longExponent().ReplaceAll(text, []byte("eeee")), reflect.New(reflect.TypeOf(into).Elem()).Interface())
	if errors.Is(err, resource.ErrSuffix) || errors.Is(err, resource.ErrFormatWrong) {
		return errors.New("a quantity in this object is out of all range, or is not one such as 500m or 1Gi")
	}
	return nil
}
