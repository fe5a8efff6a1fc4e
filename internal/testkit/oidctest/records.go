package oidctest

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

const redirectURL = "http://127.0.0.1/callback"

// records is the provider's example storage, taught resource indicators, free
// scopes and groups. The Provider's lock guards it.
type records struct {
	*storage.Storage
	options Options
	issued  map[string]issuedToken
}

type issuedToken struct {
	request op.TokenRequest
	expires time.Time
}

func newRecords(options Options) *records {
	return &records{options: options, issued: map[string]issuedToken{}, Storage: storage.NewStorageWithClients(everyone{}, map[string]*storage.Client{
		PublicClient:  storage.NativeClient(PublicClient, redirectURL),
		ServiceClient: storage.WebClient(ServiceClient, ServiceSecret, redirectURL),
	})}
}

type everyone struct{}

func (everyone) ExampleClientID() string                       { return ServiceClient }
func (e everyone) GetUserByUsername(name string) *storage.User { return e.GetUserByID(name) }
func (everyone) GetUserByID(id string) *storage.User {
	return &storage.User{ID: id, Username: id, IsAdmin: true} // only an administrator's token may be exchanged
}

type client struct {
	op.Client
	opaque bool
}

func (client) IsScopeAllowed(string) bool { return true }

// ApplicationType lets a redirect to loopback have any port.
func (client) ApplicationType() op.ApplicationType { return op.ApplicationTypeNative }

func (c client) GrantTypes() []oidc.GrantType {
	return append(c.Client.GrantTypes(), oidc.GrantTypeClientCredentials)
}

func (c client) AccessTokenType() op.AccessTokenType {
	if c.opaque {
		return op.AccessTokenTypeBearer
	}
	return op.AccessTokenTypeJWT
}

func (r *records) GetClientByClientID(ctx context.Context, id string) (op.Client, error) {
	c, err := r.Storage.GetClientByClientID(ctx, id)
	return client{c, r.options.Opaque}, err
}

func (r *records) ClientCredentials(ctx context.Context, id, secret string) (op.Client, error) {
	if id != ServiceClient || secret != ServiceSecret {
		return nil, errors.New("wrong client id or secret")
	}
	return r.GetClientByClientID(ctx, id)
}

type resourceKey struct{}

func resources(ctx context.Context) []string {
	list, _ := ctx.Value(resourceKey{}).([]string)
	return list
}

type codeRequest struct {
	op.AuthRequest
	audience []string
}

type refreshRequest struct {
	op.RefreshTokenRequest
	audience []string
}

func (r codeRequest) GetAudience() []string    { return r.audience }
func (r refreshRequest) GetAudience() []string { return r.audience }

func (r *records) AuthRequestByCode(ctx context.Context, code string) (op.AuthRequest, error) {
	request, err := r.Storage.AuthRequestByCode(ctx, code)
	return codeRequest{request, resources(ctx)}, err
}

func (r *records) TokenRequestByRefreshToken(ctx context.Context, token string) (op.RefreshTokenRequest, error) {
	request, err := r.Storage.TokenRequestByRefreshToken(ctx, token)
	return refreshRequest{request, resources(ctx)}, err
}

func (r *records) ClientCredentialsTokenRequest(ctx context.Context, id string, scopes []string) (op.TokenRequest, error) {
	return &oidc.JWTTokenRequest{Subject: id, Audience: resources(ctx), Scopes: scopes}, nil
}

// original returns a request as the example storage made it, since that goes by its type.
func original(request op.TokenRequest) op.TokenRequest {
	switch r := request.(type) {
	case codeRequest:
		return r.AuthRequest
	case refreshRequest:
		return r.RefreshTokenRequest
	}
	return request
}

func (r *records) CreateAccessToken(ctx context.Context, request op.TokenRequest) (string, time.Time, error) {
	id, expires, err := r.Storage.CreateAccessToken(ctx, original(request))
	r.issued[id] = issuedToken{request, expires}
	return id, expires, err
}

func (r *records) CreateAccessAndRefreshTokens(ctx context.Context, request op.TokenRequest, current string) (string, string, time.Time, error) {
	id, refresh, expires, err := r.Storage.CreateAccessAndRefreshTokens(ctx, original(request), current)
	r.issued[id] = issuedToken{request, expires}
	return id, refresh, expires, err
}

func (r *records) GetPrivateClaimsFromScopes(_ context.Context, user, _ string, scopes []string) (map[string]any, error) {
	return map[string]any{"scope": strings.Join(scopes, " "), "groups": r.options.Groups[user]}, nil
}

func (r *records) GetPrivateClaimsFromTokenExchangeRequest(ctx context.Context, request op.TokenExchangeRequest) (map[string]any, error) {
	return r.GetPrivateClaimsFromScopes(ctx, request.GetSubject(), "", request.GetScopes())
}

func (r *records) SetIntrospectionFromToken(_ context.Context, result *oidc.IntrospectionResponse, id, user, _ string) error {
	token, ok := r.issued[id]
	if !ok {
		return errors.New("unknown token")
	}
	result.Subject, result.Expiration = user, oidc.FromTime(token.expires)
	result.Audience, result.Scope = token.request.GetAudience(), token.request.GetScopes()
	result.Claims = map[string]any{"groups": r.options.Groups[user]}
	return nil
}
