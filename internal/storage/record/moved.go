package record

// Place is the former name of Position.
//
//go:fix inline
type Place = Position
