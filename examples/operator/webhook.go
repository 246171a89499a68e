package main

import (
	"context"
	"errors"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// rules are the mutating and the validating webhook of Websites.
type rules struct{}

func (rules) Default(_ context.Context, site *Website) error {
	if site.Spec.Replicas == 0 {
		site.Spec.Replicas = 2
	}
	return nil
}

func (rules) ValidateCreate(_ context.Context, site *Website) (admission.Warnings, error) {
	if strings.HasSuffix(site.Spec.Image, ":latest") {
		return nil, errors.New("spec.image must name a version, not latest")
	}
	return nil, nil
}

func (r rules) ValidateUpdate(ctx context.Context, _, site *Website) (admission.Warnings, error) {
	return r.ValidateCreate(ctx, site)
}

func (rules) ValidateDelete(context.Context, *Website) (admission.Warnings, error) { return nil, nil }
