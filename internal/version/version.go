// Package version says which build of Coracle this is.
package version

// Kubernetes is the release whose behaviour Coracle matches, as the API server and the nodes report it.
const Kubernetes = "v1.34.0+coracle"
