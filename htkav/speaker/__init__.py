"""Speaker enrolment, identification and verification."""
