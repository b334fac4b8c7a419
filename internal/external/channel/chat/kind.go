package chat

// Kind is all that the rest of errand knows of a chat service. Each service's package
// has one, which package hub registers.
type Kind struct {
	// Name is the service's in errand.toml, after --channel and in the ledger. Its
	// token is looked for in NAME_BOT_TOKEN.
	Name string
	// AppTokenEnv is the usual variable for Account.AppToken, if the service has one.
	AppTokenEnv string
	// WithoutAppToken says why an account that lacks that token cannot listen.
	WithoutAppToken string

	// Connect returns an account's connection, and makes no call.
	Connect func(Account) Service
	// Parse checks an address that a person typed, and gives it the one form that it
	// has in an Incoming.
	Parse func(Address) (Address, error)
	// PersonPrefix turns a sender's id into the address of their private chat.
	PersonPrefix string
	// Room and Thread are the words for a group and a part of one in the name of a
	// session, where they are not "channel" and "thread".
	Room, Thread string
}

var kinds []Kind

// Register adds a service. It is for init functions.
func Register(k Kind) { kinds = append(kinds, k) }

// Named returns the service of that name, or the zero Kind.
func Named(name string) Kind {
	for _, k := range kinds {
		if k.Name == name {
			return k
		}
	}
	return Kind{}
}

// Names returns the services' names.
func Names() []string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.Name
	}
	return names
}
