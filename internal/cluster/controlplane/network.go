package controlplane

import "github.com/coracle/coracle/internal/controller"

// networkControllers keep Services' endpoints current.
func networkControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	return nil, nil
}
