package kubeconfig

// keepingOwner has nothing to do: a new file takes its folder's access rules.
func keepingOwner(_ string, replace func() error) error { return replace() }
