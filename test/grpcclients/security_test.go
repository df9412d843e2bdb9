//go:build system && !race

package grpcclients

// signIn turns TLS on too. Python and Node check the certificate.
func (a *app) signIn(user string) { a.TLS, a.User, a.Secret = true, user, user+"-secret" }

func tlsAndUser(a *app) {
	a.signIn("app")
	fields(a)
	a.Group += "-push"
	a.createGroup(false)
	a.pushConsumer(succeed).expect(string(a.fullMessage().Body))
}

// tryToReceive starts a simple consumer and receives.
func (a *app) tryToReceive() error {
	c, err := a.start("simple", shortWait, nil)
	if err == nil {
		_, err = simpleConsumer{c}.receive(1, longInvisible)
	}
	return err
}

func strangers(a *app) {
	a.signIn("app")
	a.create(normal, 1)
	a.producer().sendAll("private")
	refusal := "40100"
	if a.driver.language == python {
		refusal = "failed to fetch topic"
	}
	for what, login := range map[string][2]string{"no user": {}, "an unknown user": {"nobody", "app-secret"}, "a wrong secret": {"app", "guess"}} {
		a.User, a.Secret = login[0], login[1]
		a.refused("a send with "+what, a.tryToSend(), refusal)
		a.refused("a receive with "+what, a.tryToReceive(), refusal)
	}
	a.signIn("app")
	equal(a, "the attempt", a.simpleConsumer().expect("private")[0].Attempt, 1)
}

func rights(a *app) {
	a.signIn("app")
	a.create(normal, 1)
	a.producer().sendAll("allowed")
	a.signIn("viewer")
	c := a.simpleConsumer()
	a.refused("a send without the right", a.tryToSend(), either("40100", "40100|Stream is already completed"))
	c.expect("allowed")
}
