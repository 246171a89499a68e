package authn

import (
	"encoding/json"
	"net/http"

	"github.com/coracle/coracle/internal/token"
)

const keysPath = "/openid/v1/jwks"

// DiscoveryRoutes lets others verify service account tokens as OpenID Connect
// ones. address is the API server's host and port inside the cluster.
func DiscoveryRoutes(signer *token.Signer, address string) map[string]http.Handler {
	key := signer.PublicKey()
	return map[string]http.Handler{
		"/.well-known/openid-configuration": fixedJSON("application/json", map[string]any{
			"issuer":                                token.Issuer,
			"jwks_uri":                              "https://" + address + keysPath,
			"response_types_supported":              []string{"id_token"},
			"subject_types_supported":               []string{"public"},
			"id_token_signing_alg_values_supported": []string{key["alg"]},
		}),
		keysPath: fixedJSON("application/jwk-set+json", map[string]any{"keys": []any{key}}),
	}
}

func fixedJSON(contentType string, body any) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Cache-Control", "public, max-age=3600")
		_ = json.NewEncoder(w).Encode(body) // only the client can fail it
	})
}
