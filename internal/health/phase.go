package health

// phaseSession is the last phase of a login. The package that sets it lies above this one.
const phaseSession = "session"
