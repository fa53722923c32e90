package codec

import "reflect"

// Dynamic is [Value] for a type that is known only at run time.
type Dynamic struct {
	root *node
}

// NewDynamic is [NewValue] for the type t.
func NewDynamic(t reflect.Type) (*Dynamic, error) {
	root, err := planWith(t, forStorage, nil)
	if err != nil {
		return nil, err
	}
	return &Dynamic{root: root}, nil
}

// Encode returns the JSON of v, which must be addressable and of the codec's type.
func (d *Dynamic) Encode(v reflect.Value) ([]byte, error) {
	data, err := encode(d.root, v.Addr().UnsafePointer(), false)
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Decode fills v, which must be zero, addressable and of the codec's type.
func (d *Dynamic) Decode(v reflect.Value, data []byte) error {
	if err := decode(d.root, v.Addr().UnsafePointer(), data, false); err != nil {
		return err
	}
	return nil
}
