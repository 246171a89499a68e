package core

import (
	"encoding/json"

	"crypto/tls"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func secrets() kind.Kind {
	return &kind.Of[*corev1.Secret]{
		Version:  corev1.SchemeGroupVersion,
		Resource: "secrets",
		Default:  defaultSecret,
		Validate: validateSecret,
		ValidateUpdate: func(at check.At, s, old *corev1.Secret) {
			at.Child("type").Immutable(s.Type, old.Type)
			if sealed(at, s.Immutable, old.Immutable) {
				at.Child("data").Frozen(s.Data, old.Data, sealedMessage)
			}
		},
		Warnings: secretWarnings,
		Columns:  []table.Column{table.Name, table.Text("Type"), table.Text("Data"), table.Age},
		Row:      func(s *corev1.Secret) []any { return []any{s.Name, s.Type, len(s.Data), s.CreationTimestamp} },
		Fields:   map[string]func(*corev1.Secret) string{"type": func(s *corev1.Secret) string { return string(s.Type) }},
	}
}

func defaultSecret(s *corev1.Secret) {
	kind.Fill(&s.Type, corev1.SecretTypeOpaque)
	for key, value := range s.StringData {
		if s.Data == nil {
			s.Data = map[string][]byte{}
		}
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

func validateSecret(at check.At, s *corev1.Secret) {
	data := at.Child("data")
	data.MaxBytes(validateEntries(data, s.Data), corev1.MaxSecretSize)
	has := func(key string) bool { _, ok := s.Data[key]; return ok }
	require := func(present bool, keys ...string) {
		for _, key := range keys {
			if !present {
				data.Key(key).Required("")
			}
		}
	}
	switch s.Type {
	case corev1.SecretTypeServiceAccountToken:
		at.Child("metadata", "annotations").Key(corev1.ServiceAccountNameKey).Present(s.Annotations[corev1.ServiceAccountNameKey])
	case corev1.SecretTypeDockercfg:
		validateJSONEntry(data, s, corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		validateJSONEntry(data, s, corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		require(has(corev1.BasicAuthUsernameKey) || has(corev1.BasicAuthPasswordKey), corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey)
	case corev1.SecretTypeSSHAuth:
		require(len(s.Data[corev1.SSHAuthPrivateKey]) > 0, corev1.SSHAuthPrivateKey)
	case corev1.SecretTypeTLS:
		require(has(corev1.TLSCertKey), corev1.TLSCertKey)
		require(has(corev1.TLSPrivateKeyKey), corev1.TLSPrivateKeyKey)
	}
}

func validateJSONEntry(data check.At, s *corev1.Secret, key string) {
	value, ok := s.Data[key]
	if !ok {
		data.Key(key).Required("")
	} else if err := json.Unmarshal(value, &map[string]any{}); err != nil {
		data.Key(key).Invalid("<secret contents redacted>", err.Error())
	}
}

func secretWarnings(s *corev1.Secret) []string {
	if s.Type != corev1.SecretTypeTLS {
		return nil
	}
	if _, err := tls.X509KeyPair(s.Data[corev1.TLSCertKey], s.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return []string{err.Error()}
	}
	return nil
}
