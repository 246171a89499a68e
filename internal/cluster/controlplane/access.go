package controlplane

import (
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/account"
	"github.com/coracle/coracle/internal/controller/certificate"
	"github.com/coracle/coracle/internal/controller/policycheck"
	"github.com/coracle/coracle/internal/controller/roleaggregation"
	"github.com/coracle/coracle/internal/token"
)

// accessControllers guard the API: accounts, roles, certificates and policies.
func accessControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	signer, err := token.NewSigner(config.Secrets.ServiceAccount)
	if err != nil {
		return nil, err
	}
	authority := config.Secrets.Cluster
	return []controller.Controller{
		account.NewDefaults(env, authority.PEM.Cert),
		account.NewTokenSecrets(env, signer, authority.PEM.Cert),
		certificate.New(env, authority),
		roleaggregation.New(env),
		policycheck.New(env),
	}, nil
}
