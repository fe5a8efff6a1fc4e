package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/internal/config"
)

const clientSecretVariable = "MAYFLY_CLIENT_SECRET"

// An account is the server that login or logout is about, and the client to be there.
type account struct {
	url     string
	config  string
	options oauth.Options
}

func (a *app) loginCommand() *cobra.Command {
	var (
		who     account
		browser = browser{app: a}
		grant   = oauth.AuthorizationCode{Open: browser.open}
	)
	cmd := &cobra.Command{
		Use:   "login URL",
		Short: "Sign in to a server",
		Long: `Sign in to a server with OAuth, in a browser. "mayfly serve" and the other
commands then use the tokens and keep them fresh. They are stored, readable only
by you, in MAYFLY_CREDENTIALS or else in your configuration folder.

A registered client's secret is read from ` + clientSecretVariable + `.`,
		Example: `  mayfly login https://mcp.example.com/mcp
  mayfly login --client-id desktop --issuer https://login.example.com https://mcp.example.com/mcp
  mayfly login --config mcp.json tracker`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			who.options.Grant, who.options.Scopes = grant, strings.Fields(strings.Join(who.options.Scopes, " "))
			if who.options.ClientID != "" {
				who.options.ClientSecret = os.Getenv(clientSecretVariable)
			}
			tokens, err := a.openAccount(&who, args[0])
			if err != nil {
				return err
			}
			switch err := tokens.Login(cmd.Context()); {
			case errors.Is(err, oauth.ErrNotProtected):
				a.stderr.linef("The server does not ask for a sign-in.")
			case err == nil:
				a.stderr.linef("Signed in.")
			case cmd.Context().Err() != nil:
				return errInterrupted
			default:
				return advise(err, "Run `mayfly login --help` for how to name a client or an issuer.\n"+
					"A server that takes API keys has no sign-in: give the other commands --header 'Authorization: Bearer KEY'.")
			}
			return nil
		},
	}
	who.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&who.options.ClientID, "client-id", "", "sign in through the registered client `ID`")
	flags.StringVar(&who.options.ClientMetadataURL, "client-metadata-url", "", "use the Client ID Metadata Document at `URL`, where the issuer takes those")
	flags.StringVar(&who.options.Issuer, "issuer", "", "trust only the authorization server at `URL`")
	flags.StringArrayVar(&who.options.Scopes, "scope", nil, "ask for `SCOPE`, beside those of an earlier sign-in (repeatable)")
	flags.StringVar(&grant.RedirectURL, "redirect-url", "", "the client's redirect `URL` (default http://127.0.0.1/callback, on a free port)")
	flags.BoolVar(&browser.off, "no-browser", false, "print the page's address instead of opening it")
	return cmd
}

func (a *app) logoutCommand() *cobra.Command {
	var who account
	cmd := &cobra.Command{
		Use:   "logout URL",
		Short: "Sign out of a server",
		Long:  "Delete what \"mayfly login\" stored for a server, and have the issuer revoke the tokens.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			tokens, err := a.openAccount(&who, args[0])
			if err != nil {
				return err
			}
			switch err := tokens.Logout(cmd.Context()); {
			case errors.Is(err, oauth.ErrNotSignedIn):
				a.stderr.linef("You were not signed in there.")
			case errors.Is(err, oauth.ErrNotRevoked):
				return advise(err, "They stay valid until they expire, or until you withdraw them at the issuer.")
			case err != nil:
				return err
			default:
				a.stderr.linef("Signed out.")
			}
			return nil
		},
	}
	who.addFlags(cmd)
	return cmd
}

func (who *account) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&who.config, "config", "", "take the server, by name or URL, and its \"oauth\" settings from a config `FILE`")
}

// openAccount returns the tokens for the server that a command's argument names.
func (a *app) openAccount(who *account, server string) (*oauth.Transport, error) {
	if who.url = server; who.config != "" {
		if err := who.readConfig(server); err != nil {
			return nil, usageError{err}
		}
	}
	if who.options.StoreDir = oauth.DefaultStoreDir(); who.options.StoreDir == "" {
		return nil, usagef("there is no home folder to keep tokens in; set MAYFLY_CREDENTIALS to a folder")
	}
	a.masker.SetSecrets(who.options.ClientSecret)
	tokens, err := oauth.New(who.url, &who.options)
	if err != nil {
		return nil, usageError{err}
	}
	return tokens, nil
}

// readConfig fills in from the config file what the flags left out.
func (who *account) readConfig(server string) error {
	c, err := config.Load(who.config, os.LookupEnv)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(c.Servers, func(s config.Server) bool { return s.URL != "" && (s.Name == server || s.URL == server) })
	if i < 0 {
		return fmt.Errorf("%s has no remote server of that name or URL", who.config)
	}
	who.url = c.Servers[i].URL
	given, o := cmp.Or(c.Servers[i].OAuth, &config.OAuth{Grant: config.GrantLogin}), &who.options
	if given.Grant != config.GrantLogin {
		return fmt.Errorf("server %q gets its tokens by %s, and needs no sign-in", c.Servers[i].Name, given.Grant)
	}
	o.Issuer, o.Scopes = cmp.Or(o.Issuer, given.Issuer), append(o.Scopes, given.Scopes...)
	if o.ClientID != "" {
		return nil
	}
	if o.ClientID, o.ClientSecret = given.ClientID, given.ClientSecret; given.PrivateKeyFile != "" {
		o.PrivateKey, err = os.ReadFile(given.PrivateKeyFile)
	}
	return err
}
