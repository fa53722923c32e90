using System.Text;

namespace Custody;

/// <summary>Refuses the changes to a session that could not be saved. It counts the parts that the session's type does not know too.</summary>
internal sealed class Limits
{
    private const int MaxParts = 256, MaxBytes = 16 << 20, MaxName = 128;
    private readonly Session session;
    private readonly Dictionary<string, int> sizes;
    private long total;

    public Limits(Session session, Parts stored)
    {
        (this.session, sizes) = (session, stored.ToDictionary(part => part.Key, part => Encoding.UTF8.GetByteCount(part.Value)));
        total = sizes.Sum(part => part.Value);
    }

    public void Check(Changes changes, Rules? rules)
    {
        var (parts, bytes) = (sizes.Count, total);
        foreach (var (name, text) in changes)
        {
            if (sizes.TryGetValue(name, out var size)) (parts, bytes) = (parts - 1, bytes - size);
            else if (name == "" || name.Contains('\0') || Encoding.UTF8.GetByteCount(name) > MaxName) throw Refusal(ErrorCode.Invalid, $"a field's name must have 1 to {MaxName} bytes, and no NUL");
            if (text is not null) (parts, bytes) = (parts + 1, bytes + Encoding.UTF8.GetByteCount(text));
        }
        if (parts > MaxParts) throw Refusal(ErrorCode.Invalid, $"it would have {parts} fields; the limit is {MaxParts}");
        if (bytes > MaxBytes) throw Refusal(ErrorCode.Invalid, $"it would be {bytes} bytes of JSON; the limit is {MaxBytes}");
        foreach (var (name, text) in changes)
        {
            object? value;
            try
            {
                value = text is null ? null : new Tree(session.Holder.Serializer, text).Read();
            }
            catch (FormatException cause)
            {
                throw Refusal(ErrorCode.Invalid, $"{name}: {cause.Message}");
            }
            if (rules?.MisfitOf(name, value) is { } misfit) throw Refusal(ErrorCode.Schema, misfit);
        }
    }

    /// <summary>Takes note of changes that have been made.</summary>
    public void Count(Changes changes)
    {
        foreach (var (name, text) in changes)
        {
            if (sizes.Remove(name, out var size)) total -= size;
            if (text is not null) total += sizes[name] = Encoding.UTF8.GetByteCount(text);
        }
    }

    private CustodyException Refusal(ErrorCode code, string why) => CustodyException.About(code, session.KindName, session.Id, $"it could not be saved: {why}");
}
