package conformance

var sqlCases = []func(*world){}
