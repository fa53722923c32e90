namespace Custody;

/// <summary>Why a call failed, or why a session ended.</summary>
public enum ErrorCode
{
    /// <summary>The server stated a code that this client does not know.</summary>
    Other,
    /// <summary>The call is malformed, misplaced or past a limit.</summary>
    Invalid,
    /// <summary>The once-key was first used for another request.</summary>
    KeyReused,
    /// <summary>There is no such record, recipient or letter.</summary>
    NotFound,
    /// <summary>The record exists, or another record has a unique value.</summary>
    Exists,
    /// <summary>The record has changed since it was read.</summary>
    Conflict,
    /// <summary>A transaction has the session or the record.</summary>
    Busy,
    /// <summary>A live server holds the record.</summary>
    Held,
    /// <summary>The session can write no more, and its unsaved changes are gone.</summary>
    Lost,
    /// <summary>A stored value does not fit this server's type, or a value does not fit a declared one.</summary>
    Schema,
    /// <summary>The transaction's assets do not add up.</summary>
    Unbalanced,
    /// <summary>Letters wait for a record that was to be deleted.</summary>
    HasMail,
    /// <summary>The token is bad.</summary>
    Unauthenticated,
    /// <summary>The token's role is too low.</summary>
    PermissionDenied,
    /// <summary>The database refused. The server's log says why.</summary>
    Database,
    /// <summary>The URL, the certificate or the server is set up wrongly.</summary>
    Configuration,
    /// <summary>No instance answered in time, or the client is closed.</summary>
    Unavailable,
    /// <summary>The commit may have happened, or may yet happen.</summary>
    OutcomeUnknown,
    /// <summary>The server has too much to do.</summary>
    Overloaded,
    /// <summary>The work took too long.</summary>
    Timeout,
    /// <summary>The server gave the call up.</summary>
    Canceled,
    /// <summary>The session was saved and released.</summary>
    Released,
    /// <summary>The session was saved and released for a claimant.</summary>
    HandedOff,
}

/// <summary>A failure. Every code but <see cref="ErrorCode.OutcomeUnknown"/> means that the call committed nothing.</summary>
public sealed class CustodyException(ErrorCode code, string message, Exception? cause = null) : Exception(message, cause)
{
    /// <summary>What went wrong.</summary>
    public ErrorCode Code { get; } = code;

    /// <summary>The kind of the record, if there is one.</summary>
    public string Kind { get; internal set; } = "";

    /// <summary>The ID of the record, if there is one.</summary>
    public string Id { get; internal set; } = "";

    /// <summary>For <see cref="ErrorCode.Held"/>, the name of the server that holds the record.</summary>
    public string Holder { get; internal set; } = "";

    /// <summary>The index that refused, if one did.</summary>
    public string Constraint { get; internal set; } = "";

    /// <summary>The request has no outcome yet.</summary>
    internal bool Repeat { get; set; }

    internal static CustodyException Invalid(string why, Exception? cause = null) => new(ErrorCode.Invalid, $"custody: {why}", cause);

    internal static CustodyException About(ErrorCode code, string kind, string id, string why, Exception? cause = null) =>
        new(code, $"custody: {kind} \"{id}\": {why}", cause) { Kind = kind, Id = id };
}
