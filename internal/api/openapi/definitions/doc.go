// Package definitions holds the OpenAPI schema of every built-in type. Merge
// keys, enums and required fields exist only in the comments of k8s.io/api, so
// the schemas are generated from its source.
package definitions

//go:generate sh generate.sh
