package api

import "fmt"

// An Error is a failure with the code of its status.
type Error struct {
	Code Code
	Text string
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an *Error with the code.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

// Err returns nil for a status of OK, and an *Error for any other.
func (s *Status) Err() error {
	if s.GetCode() == Code_OK {
		return nil
	}
	return s.GetCode().Errorf("%v: %s", s.GetCode(), s.GetMessage())
}
